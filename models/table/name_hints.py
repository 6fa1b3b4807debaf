"""What a column's name suggests that it holds."""

import re

IDENTIFIER = re.compile(r"(?i:(^|[\W_])(u?u?id|guid|key|index|idx))$|[a-z](Id|ID)$")
"""A key for each row."""
ENTITY = re.compile(r"(?i:(^|[\W_])(id|customer|user|account|patient|device))$|[a-z]I[dD]$")
"""Something that several rows may share."""
ITEM_CODE = re.compile(r"(^|[\W_])(id|sku|code|key|type|category)$|[a-z]id$")
"""What names an item in a list."""
MOMENT = re.compile(r"(?i:time|date|epoch|created|updated|(^|[\W_])(ts|at|on|t)$)|[a-z](At|On|Ts)$")
"""A number that may be Unix time."""
HOURS = re.compile(r"(?<![a-z])(?:hours?|hrs?|hh)(?![a-z])|Hours|HOURS")
"""A duration that starts with hours."""
PHONE = re.compile(r"phone|mobile|msisdn|fax|(?<![a-z])(tel|cell)(?![a-z])", re.I)
PERIOD = re.compile(r"(^|[\W_])(time|timestamp|ts|date|day|week|month|year|epoch)$", re.I)
"""A number that may count time in any unit."""
