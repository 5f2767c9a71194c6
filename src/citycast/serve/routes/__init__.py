"""The routes: parse, call the service in one of its lanes, present."""
