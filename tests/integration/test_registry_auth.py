"""The real registry with TLS, basic and token authentication.

The registry checks each token's signature, lifetime and scopes. The service that issues them, and
the credential helper, are stand-ins written here.
"""

import base64
import json
import os
import ssl
import subprocess
import time
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest

from rocm_images.common.errors import UnavailableError
from rocm_images.registry import auth
from rocm_images.registry.client import Client
from support.registry_proxy import Answer, proxy_to
from support.services import real_registry
from support.staging import candidate, release, stage, workspace_for

IMAGE = candidate()
PASSWORD = "s3cret-Pa55"
BCRYPT = "$2b$04$SUj91guGYJP7ZwhHdOT.UekGzJ2ihUpQo/i3MaYwFUIn638igHUIq"


def encoded(password):
    return base64.b64encode(f"me:{password}".encode()).decode()


@pytest.fixture
def docker_config(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))

    def write(**config):
        (tmp_path / "config.json").write_text(json.dumps(config))

    write(auths={})
    return write


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=test"
    )
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "certificate"


@pytest.fixture(scope="module")
def basic_host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("basic")
    (folder / "htpasswd").write_text(f"me:{BCRYPT}\n")
    section = {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}
    with real_registry(folder, auth=section) as host:
        yield host


class TokenService:
    """Gives `me` every scope that is asked for, and anyone else the right to pull."""

    def __init__(self, certificate):
        self.certificate, self.expired_next = certificate, False

    def __call__(self, call):
        fields = parse_qs(call.body.decode()) or call.query
        given = call.headers.get("Authorization") or fields.get("refresh_token", [None])[0]
        if given not in (None, f"Basic {encoded(PASSWORD)}", "refresh-me"):
            return Answer(401, body=given.encode())
        scopes = [scope.split(":") for scope in " ".join(fields["scope"]).split()]
        access = [
            {"type": kind, "name": name, "actions": actions.split(",") if given else ["pull"]}
            for kind, name, actions in scopes
        ]
        expiry = int(time.time()) + (-600 if self.expired_next else 600)
        self.expired_next = False
        claims = {"iss": "test", "aud": fields["service"][0], "exp": expiry, "access": access}
        key = "access_token" if call.method == "POST" else "token"
        return Answer.of({key: self.signed(claims), "expires_in": 600})

    def signed(self, claims):
        def part(content):
            return base64.urlsafe_b64encode(content).rstrip(b"=")

        chain = [base64.b64encode(ssl.PEM_cert_to_DER_cert(self.certificate.read_text())).decode()]
        header = {"typ": "JWT", "alg": "RS256", "x5c": chain}
        payload = b".".join(part(json.dumps(each).encode()) for each in (header, claims))
        command = ["openssl", "dgst", "-sha256", "-sign", self.certificate.with_name("key")]
        return (payload + b"." + part(subprocess.check_output(command, input=payload))).decode()


@pytest.fixture(scope="module")
def tokens(tmp_path_factory, certificate):
    with proxy_to(answer=TokenService(certificate)) as service:
        section = {"realm": f"http://{service.host}/token", "service": "test", "issuer": "test"}
        section["rootcertbundle"] = str(certificate)
        with real_registry(tmp_path_factory.mktemp("token"), auth={"token": section}) as host:
            yield SimpleNamespace(host=host, service=service.answer, calls=service.calls)


def test_basic_credentials_from_dockers_config(basic_host, docker_config, tmp_path):
    docker_config(auths={basic_host: {"auth": encoded(PASSWORD)}})
    workspace = workspace_for(f"{basic_host}/config", tmp_path)
    assert release(workspace, IMAGE) == workspace.store.released("gfx1100")


def test_a_credential_helper_is_asked_and_its_output_never_shown(
    basic_host, docker_config, tmp_path, monkeypatch
):
    helper = tmp_path / "docker-credential-test"
    helper.write_text('#!/bin/sh\ncat >/dev/null; printf %s "$ANSWER"; exit "${CODE:-0}"\n')
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("ANSWER", json.dumps({"Username": "me", "Secret": PASSWORD}))
    for config in ({"credHelpers": {basic_host: "test"}}, {"credsStore": "test"}):
        docker_config(**config)
        assert Client().resolve(f"{basic_host}/helper:absent") is None
    monkeypatch.setenv("CODE", "1")
    with pytest.raises(UnavailableError, match="cannot be read") as caught:
        Client().resolve(f"{basic_host}/helper:absent")
    assert PASSWORD not in repr(vars(caught.value))


@pytest.mark.parametrize("scheme", ["basic", "bearer"])
def test_a_wrong_password_is_named_but_not_shown(basic_host, tokens, docker_config, cli, scheme):
    host = basic_host if scheme == "basic" else tokens.host
    docker_config(auths={host: {"auth": encoded("wrong-Pa55")}})
    ran = cli("rollback", "gfx1100", "--reason", "x", "--registry", f"{host}/a", "--json")
    assert (ran.code, f"docker login {host}" in ran.err) == (3, True)
    assert "with your credentials" in ran.err
    assert not any(secret in ran.out + ran.err for secret in ("wrong-Pa55", encoded("wrong-Pa55")))


@pytest.mark.parametrize("entry", [{"auth": encoded(PASSWORD)}, {"identitytoken": "refresh-me"}])
def test_tokens_cover_the_mount_and_are_reused(tokens, docker_config, tmp_path, entry):
    docker_config(auths={tokens.host: entry})
    tokens.calls.clear()
    workspace = workspace_for(f"{tokens.host}/{next(iter(entry))}", tmp_path)
    assert release(workspace, IMAGE) == workspace.store.released("gfx1100")
    # Pull and push for each of the two repositories, and the mount.
    assert len(tokens.calls) == 5


def test_without_a_login_one_can_read_but_not_write(tokens, docker_config, tmp_path):
    workspace = workspace_for(f"{tokens.host}/anonymous", tmp_path)
    assert workspace.store.released("gfx1100") is None
    with pytest.raises(UnavailableError, match=r"refused .* without credentials"):
        stage(workspace, IMAGE)


def test_a_token_is_renewed_when_its_time_is_up_or_the_registry_refuses_it(
    tokens, docker_config, monkeypatch
):
    repository = Client().repository(f"{tokens.host}/expiry")
    assert repository.tags() == []
    tokens.calls.clear()
    tokens.service.expired_next = True
    monkeypatch.setattr(auth, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 600))
    assert repository.tags() == repository.tags() == []
    assert len(tokens.calls) == 2


def test_credentials_do_not_follow_a_redirect(basic_host, docker_config, tmp_path):
    def redirect_blobs(call):
        answer = call.forward()
        if call.method == "GET" and "/blobs/" in call.path and answer.status == 200:
            storage.answer = lambda call: answer
            return Answer(307, {"Location": f"http://{storage.host}/blob"})
        return answer

    with proxy_to() as storage, proxy_to(basic_host, redirect_blobs) as front:
        docker_config(auths={front.host: {"auth": encoded(PASSWORD)}})
        release(workspace_for(f"{front.host}/redirect", tmp_path), IMAGE)
    assert storage.calls
    assert not any("Authorization" in call.headers for call in storage.calls)


def test_a_private_ca_needs_the_bundle(certificate, tmp_path, monkeypatch):
    monkeypatch.setenv("REGISTRY_HTTP_TLS_CERTIFICATE", str(certificate))
    monkeypatch.setenv("REGISTRY_HTTP_TLS_KEY", str(certificate.with_name("key")))
    with real_registry(tmp_path / "registry") as host:
        with pytest.raises(UnavailableError, match="no trusted connection") as caught:
            workspace_for(f"{host}/tls", tmp_path).store.released("gfx1100")
        assert "--ca-bundle" in caught.value.hint
        workspace = workspace_for(f"{host}/tls", tmp_path, ca_bundle=certificate)
        assert release(workspace, IMAGE) == workspace.store.released("gfx1100")
