"""List S3 with botocore, which takes any key. obstore gives up on a whole page for one that it cannot name."""

import os
import re
from collections.abc import Iterator
from typing import Any

FAULT = "its key holds //, ./ or a control character"
_ODD = re.compile(r"(^|/)\.{0,2}(/|$)|[\x00-\x1f\x7f]")


def is_odd(key: str) -> bool:
    return bool(_ODD.search(key))


def pages(bucket: str, folder: str, **options: str) -> Iterator[tuple[list[dict[str, Any]], list[str]]]:
    """Yield the objects of each page, as obstore describes them, and its common prefixes."""
    import botocore.config
    import botocore.exceptions
    import botocore.session

    def setting(*names: str) -> str | None:
        return next(filter(None, map(os.environ.get, names)), None)

    unsigned = (setting("AWS_SKIP_SIGNATURE") or "").lower() in ("1", "true", "on", "yes", "y")
    config = botocore.config.Config(
        retries={"mode": "standard", "max_attempts": 15}, signature_version=botocore.UNSIGNED if unsigned else None
    )
    try:
        client = botocore.session.get_session().create_client(
            "s3",
            setting("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1",
            endpoint_url=setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
            config=config,
        )
        listing = client.get_paginator("list_objects_v2")
        for page in listing.paginate(Bucket=bucket, Prefix=f"{folder}/" if folder else "", **options):
            objects = [
                {"path": o["Key"], "size": o["Size"], "last_modified": o["LastModified"], "e_tag": o.get("ETag")}
                for o in page.get("Contents", [])
                if not o["Key"].endswith("/")
            ]
            yield objects, [entry["Prefix"].removesuffix("/") for entry in page.get("CommonPrefixes", [])]
    except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError) as error:
        raise OSError(f"s3://{bucket}/{folder} cannot be listed: {error}") from None
