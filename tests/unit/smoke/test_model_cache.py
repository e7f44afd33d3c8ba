"""Test models: their download, and what their configuration says."""

import os

import pytest

from rocm_images.common.progress import Silent
from rocm_images.common.settings import Settings
from rocm_images.smoke.model_cache import fetch_model, has_latent_attention

VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")


@pytest.mark.parametrize(("rank", "latent"), [(512, True), ("null", False)])
def test_latent_attention_is_read_from_the_config(tmp_path, rank, latent):
    (tmp_path / "config.json").write_text(f'{{"kv_lora_rank": {rank}}}')
    assert has_latent_attention(Settings(cache=tmp_path, state=tmp_path), str(tmp_path)) is latent


def test_the_sites_certificates_win_over_the_environments(tmp_path, monkeypatch):
    trusted = []

    def download(*_, **__):
        trusted.extend(os.environ[name] for name in VARIABLES)
        raise KeyboardInterrupt

    for name in VARIABLES:
        monkeypatch.setenv(name, "/the/systems.pem")
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    settings = Settings(cache=tmp_path, state=tmp_path, ca_bundle=tmp_path / "site.pem")
    with pytest.raises(KeyboardInterrupt):
        fetch_model(settings, "some/model", Silent())
    assert trusted == [str(tmp_path / "site.pem")] * 2
