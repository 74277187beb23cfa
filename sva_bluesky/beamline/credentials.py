"""The files that hold keys and passwords for the document servers. No message quotes what they hold."""

from os import PathLike
from pathlib import Path
from typing import Any

import yaml
import zmq
from zmq.auth import load_certificate
from zmq.utils import z85

from ..errors import UserError

File = str | PathLike[str]
SERVERS = "bootstrap.servers"
# Facilities keep their login in either of these. The later one wins, as in nslsii.
KAFKA_SECTIONS = ("producer_consumer_security_config", "runengine_producer_config")
CONNECTION = (
    "security.",
    "sasl.",
    "ssl.",
    "enable.ssl.",
    "enable.sasl.",
    "broker.",
)  # not the producer's own


def kafka_options(file: File | None) -> dict[str, Any]:
    """librdkafka's options for reaching the brokers, from a kafka.yml as nslsii reads it."""
    if file is None:
        return {}
    try:
        given = yaml.safe_load(Path(file).expanduser().read_bytes())
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise UserError(
            f"{file} is not valid YAML" + (f", at line {mark.line + 1}" if mark else "")
        ) from None
    servers = given.get("bootstrap_servers") if isinstance(given, dict) else None
    if not (isinstance(servers, list) and servers and all(isinstance(each, str) for each in servers)):
        raise UserError(f"{file} must have bootstrap_servers, which is a list of HOST:PORT")
    options = {SERVERS: ",".join(servers)}
    for name in KAFKA_SECTIONS:
        if not isinstance(section := given.get(name) or {}, dict):
            raise UserError(f"{file}: {name} must hold options and their values")
        options |= {key: value for key, value in section.items() if str(key).startswith(CONNECTION)}
    return options


def curve_options(server_key: File | None, secret_key: File | None) -> dict[int, bytes]:
    """A ZMQ socket's options, from the certificates that bluesky's proxy uses."""
    if server_key is None:
        if secret_key is not None:
            raise UserError("secret_key needs server_key, which is the proxy's public key")
        return {}
    # A proxy that has no list of its clients takes any key.
    public, secret = zmq.curve_keypair() if secret_key is None else _certificate(secret_key)
    if secret is None:
        raise UserError(f"{secret_key} holds no secret key. Give the file whose name ends in .key_secret")
    server = _certificate(server_key)[0]
    return {zmq.CURVE_SERVERKEY: server, zmq.CURVE_PUBLICKEY: public, zmq.CURVE_SECRETKEY: secret}


def _certificate(file: File) -> tuple[bytes, bytes | None]:
    """Its name is not shown unless it is a file, since someone may give the key itself."""
    if not (path := Path(file).expanduser()).is_file():
        raise UserError("server_key and secret_key must each name a file that exists")
    try:
        keys = load_certificate(path)
        if all(len(z85.decode(key)) == 32 for key in keys if key is not None):
            return keys
    except (ValueError, LookupError, OverflowError):
        pass
    raise UserError(f"{file} is not a CURVE certificate, as zmq.auth.create_certificates writes them")
