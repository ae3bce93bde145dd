# Zensical reads this. Build with: python docs/tools/build_site.py
site_name: supersuit_ng
docs_dir: build/manual
use_directory_urls: false # The built pages open from disk.

nav:
  - Home: index.md
  - Manual:
      - tutorial.md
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
      - CONTRIBUTING.md
      - architecture.md
      - CHANGELOG.md

theme:
  font: false
  features: [navigation.sections, content.code.copy]

extra_css: [style.css]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - offline # So that the search works from disk. For that, it loads one script from the web.
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/tools/fence_examples.py]
            docstring_style: google
            docstring_section_style: list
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
