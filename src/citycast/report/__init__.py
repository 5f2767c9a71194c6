"""Forecasts made visible: the report, the page of the service, and plots for notebooks."""
