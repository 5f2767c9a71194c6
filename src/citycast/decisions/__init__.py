"""From forecasts to decisions: sample paths, totals, travel times, chances, reasons and anomalies."""
