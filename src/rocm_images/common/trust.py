"""Hands the site's certificates to libraries that read them only from the environment."""

import os
from pathlib import Path


def trust(ca_bundle: Path | None) -> None:
    """The bundle wins over what the environment already names, as it does everywhere else."""
    if ca_bundle:
        os.environ["SSL_CERT_FILE"] = os.environ["REQUESTS_CA_BUNDLE"] = str(ca_bundle)
