"""Steps, refs and the frozen plan that a reactor's body builds. No I/O happens here."""
