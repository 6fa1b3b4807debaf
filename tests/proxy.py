"""A real nginx in front of servers, under the path /ml."""

import contextlib
import shutil
import subprocess

import pytest
import requests

from tests.support import eventually, free_port

CONFIGURATION = """
daemon off; master_process off; pid pid; error_log log;
events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other;
  upstream servers {{ {servers} keepalive 16; }}
  server {{
    listen 127.0.0.1:{port};
    location /ml/ {{
      proxy_pass http://servers/;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto $scheme;
      proxy_set_header X-Forwarded-Prefix /ml;
      client_max_body_size 256m;
      proxy_max_temp_file_size 0;
    }}
  }}
}}
"""


@contextlib.contextmanager
def nginx(folder, *servers):
    if (program := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")) is None:
        pytest.skip("no nginx")
    upstreams = " ".join(f"server 127.0.0.1:{one.port} fail_timeout=1s;" for one in servers)
    port = free_port()
    (folder / "nginx.conf").write_text(CONFIGURATION.format(servers=upstreams, port=port))
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "log"]) as process:
        try:
            eventually(lambda: requests.get(f"http://127.0.0.1:{port}/ml/healthz").ok)
            yield f"http://127.0.0.1:{port}/ml"
        finally:
            process.terminate()
