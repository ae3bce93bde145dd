site_name: supersuit_ng
use_directory_urls: false # The built pages open from disk.
exclude_docs: tools/
hooks: [docs/tools/mkdocs_hooks.py]
watch: [README.md, CHANGELOG.md, supersuit_ng]

nav:
  - Home: index.md
  - Manual:
      - wrappers.md
      - vector.md
      - trainers.md
      - training.md
      - saving.md
      - modifiers.md
      - conformance.md
      - migrating.md
      - scale.md
      - performance.md
  - API reference:
      - api/wrappers.md
      - api/modifiers.md
      - api/vector.md
      - api/training.md
      - api/supersuit.md
  - Project:
      - architecture.md
      - CHANGELOG.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # Nothing is fetched from elsewhere.
  features: [navigation.sections, content.code.copy]

extra_css: [style.css]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/tools/fence_examples.py]
            docstring_style: null
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            show_attribute_values: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            filters: ["!^_"]
            members: false
