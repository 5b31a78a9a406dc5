"""The what-if panel's inputs: its form and URL, the API's check, and running forecasts."""
