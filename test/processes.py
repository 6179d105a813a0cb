import re
from pathlib import Path


def megabytes(field="VmRSS", process="self"):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) * 1024e-6
