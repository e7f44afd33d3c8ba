"""Starts a server, sends traffic and reports what happened. The host judges it.

It is copied into any vLLM image, so it needs only Python 3.10 and, for the reference, the image's
own torch and transformers. It reads one job (see smoke/job.py) and prints events as JSON lines.
"""
