"""Has the API reference show the `>>>` examples in docstrings as code, not as quotations."""

import re

import griffe


class FenceExamples(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            example = r"^>>> .*(\n.+)*"
            text = obj.docstring.value
            obj.docstring.value = re.sub(example, r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)
