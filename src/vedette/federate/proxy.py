"""nginx in front of the SuperLink, whose one port also has a control API with no credentials."""

import os
import shutil
from pathlib import Path

from vedette.errors import VedetteError
from vedette.federate.children import LOOPBACK
from vedette.federate.keys import Address, Keys

_TEMP_PATHS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
# The path is built anew from the match: passed on as it came, it could hold dots and escapes.
_CONFIGURATION = """
daemon off;
pid nginx.pid;
error_log stderr;
events {{ worker_connections 1000; }}
http {{
    access_log off;
    server_tokens off;
    {temp_paths}
    upstream superlink {{ server {upstream}; keepalive 16; keepalive_timeout 3s; }}
    server {{
        listen {listen} ssl;
        ssl_protocols TLSv1.3;
        ssl_certificate server.crt;
        ssl_certificate_key private.key;
        client_max_body_size 16m;
        location ~ ^/v1/fleet/([a-z-]+)$ {{
            limit_except POST {{ deny all; }}
            proxy_pass https://superlink/v1/fleet/$1;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_buffering off;
            proxy_request_buffering off;
        }}
        location / {{ return 404; }}
    }}
}}
"""


def find_nginx() -> str:
    if program := shutil.which("nginx", path=os.environ.get("PATH", "") + ":/usr/sbin:/sbin"):
        return program
    raise VedetteError("the server needs nginx; on Debian or Ubuntu, run: apt install nginx-light")


def listening_address(address: Address) -> Address:
    """Only a server that sites know by a loopback address stays off the other interfaces."""
    if address.ip and address.ip.is_loopback:
        return Address(str(address.ip), address.port)
    return Address("::" if ":" in address.host else "0.0.0.0", address.port)


def proxy_command(keys: Keys, listen: Address, superlink_port: int, folder: Path) -> list[object]:
    """The keys are linked into the folder, so that no path of the user's needs quoting."""
    for path in keys.certificate, keys.private_key:
        (folder / path.name).symlink_to(path)
    (configuration := folder / "nginx.conf").write_text(
        _CONFIGURATION.format(
            temp_paths=" ".join(f"{name}_temp_path {name};" for name in _TEMP_PATHS),
            upstream=Address(LOOPBACK, superlink_port),
            listen=listen,
        )
    )
    return [find_nginx(), "-p", folder, "-c", configuration]
