from tests.fuzz import requests, settings, stored

TARGETS = settings.TARGETS | requests.TARGETS | stored.TARGETS
