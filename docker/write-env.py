"""Writes .env for docker-compose.yaml: the project's folder, its owner, and new secrets."""

import base64
import os
import secrets
import stat
import sys
from pathlib import Path

if len(sys.argv) != 2 or not (project := Path(sys.argv[1]).resolve()).joinpath("detl.yaml").is_file():
    sys.exit("Give the folder of a detl project, which has detl.yaml.")
if "'" in str(project):
    sys.exit("Compose cannot take a folder with a ' in its path.")
names = ("POSTGRES", "AIRFLOW_DB", "WAREHOUSE", "REDIS", "ADMIN")
values = {
    "DETL_PROJECT": project,
    "DETL_UID": project.stat().st_uid,
    **{f"DETL_{name}_PASSWORD": secrets.token_hex(24) for name in names},
    "DETL_FERNET_KEY": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
    "DETL_JWT_SECRET": secrets.token_hex(64),
    "DETL_API_SECRET": secrets.token_hex(32),
}
try:
    with open(".env", "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.writelines(f"{name}='{value}'\n" for name, value in values.items())
except FileExistsError:
    sys.exit(".env exists. The databases were made with its passwords, so it is kept.")
# The server's own user reads this, whatever the umask of the clone.
if not (setup := Path(__file__).with_name("create-databases.sql")).stat().st_mode & stat.S_IROTH:
    setup.chmod(0o644)
if values["DETL_UID"] == 0:
    print("Root owns the project, so Airflow would run as root. Give it to another user, and set DETL_UID in .env.")
print("Wrote .env. The web UI's user is admin, and the password is DETL_ADMIN_PASSWORD there.")
