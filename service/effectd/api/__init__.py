"""HTTP: routes, guards, problems and the web page. The only code that knows FastAPI."""
