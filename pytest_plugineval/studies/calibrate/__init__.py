"""Checks a judge against labels: `plugineval label` and `plugineval calibrate`."""
