"""Run the tutorials, and copy the figures that they save: python docs/make_pictures.py"""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parent.absolute()

for page in sorted(DOCS_DIRECTORY.glob("tutorial-*.md")):
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        code_blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        exec("\n".join(code_blocks), {})
        for path in Path().glob("*.png"):
            shutil.copy(path, DOCS_DIRECTORY / "pictures")
