"""All that loads into the user's process. It notes facts on the tape, and concludes nothing.

It runs on Python 3.6 and later, with the standard library alone.
"""
