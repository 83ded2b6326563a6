"""Encrypts what goes to a store and decrypts what comes back, whichever store it is."""
