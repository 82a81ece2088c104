site_name: symme
site_description: Maximum-entropy densities from moments, constraints or samples
site_dir: build/site
use_directory_urls: false  # so that the pages open from disk
exclude_docs: hooks.py
hooks: [docs/hooks.py]
watch: [symme, derivations, README.md, CHANGELOG.md]

theme:
  name: readthedocs
  highlightjs: false  # it would be loaded from another host
  navigation_depth: 3
extra_css: [site.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true, pygments_style: default}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Types are in the docstrings, which may also group parameters.
            docstring_options: {warnings: false}
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false
            show_overloads: false
            show_attribute_values: false
            separate_signature: true
            inherited_members: true
            show_if_no_docstring: true
            filters:
              - "!^_"
              # The solver's own records, and what only SciPy reads.
              - "!^(problem|solution|statement|parameters|polished|lost|bits|rule|surface|sampled|floats)$"
              - "!^(exact_.*|rows|others|codes|threads|followed_by|parts|lengths)$"

nav:
  - Home: index.md
  - Guide: guide.md
  - Solve a problem: [problems.md, uncertain.md, dimensions.md, batches.md, approximations.md, refusals.md]
  - Fit data: [samples.md, reweighting.md, online.md, mixtures.md]
  - Derive and check: [derivations.md, verification.md, testing.md]
  - Use other tools: [command-line.md, files.md, plots.md, interop.md]
  - Reference: [api.md, format.md, CHANGELOG.md]
  - Background:
      - methods.md
      - performance.md
      - papers.md
      - architecture.md
      - Mathematics:
          - derivations/jaynes.md
          - derivations/families.md
          - derivations/series.md
          - derivations/die.md
          - derivations/uncertain.md
          - derivations/jacobian.md
          - derivations/hessian.md
          - derivations/approximations.md
          - derivations/mixtures.md
