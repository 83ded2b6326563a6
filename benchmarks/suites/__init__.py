"""The suites, one module each, with `async def run(options, section)`."""
