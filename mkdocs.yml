# scripts/site builds the site. The pages keep the places that they have in the checkout, so that the
# same links work in both; scripts/lib/site_hooks.py gathers them.
site_name: gpuyard
docs_dir: docs
site_dir: build/site
strict: true
use_directory_urls: false
hooks: [scripts/lib/site_hooks.py]

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}

extra_css: [wide.css]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            show_source: false
            show_root_heading: true
            members_order: source
            show_if_no_docstring: true
            show_signature_annotations: true
            filters: ["!^_", "^__init__$"]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

validation: {anchors: warn, unrecognized_links: warn, absolute_links: warn}

nav:
  - Overview: README.md
  - Getting started:
      - docs/install.md
      - Synthetic examples: examples/synthetic/README.md
      - docs/guides/administrator.md
      - docs/guides/performance.md
      - docs/guides/inference.md
      - docs/guides/simulation.md
      - docs/other-tools.md
      - docs/glossary.md
  - Finding faults: [docs/doctor.md, docs/faults.md, docs/inventory.md, docs/monitor.md]
  - Setting up: [docs/setup.md, docs/partition.md, docs/slurm.md, docs/containers.md]
  - Testing nodes: [docs/prove.md, docs/thresholds.md, docs/rdma.md, docs/parts.md, docs/fleet.md]
  - Kubernetes:
      - docs/kubernetes.md
      - docs/kubernetes-from-amd.md
      - docs/kubernetes-drivers.md
      - docs/kubernetes-partitions.md
      - docs/openshift.md
      - docs/kubernetes-agent.md
  - Benchmarks: [docs/clocks.md, docs/measuring.md]
  - Transfers:
      - docs/transfer.md
      - docs/transfer-transports.md
      - docs/transfer-bench.md
      - docs/transfer-from-nixl.md
      - docs/transfer-internals.md
  - Solvers: [docs/petsc.md, docs/solve.md]
  - Programming:
      - docs/python.md
      - docs/devices.md
      - docs/json.md
      - docs/api.md
      - C++ API: cpp/annotated.html
      - Python API: docs/api-python.md
  - Evidence: [docs/performance.md, docs/hardware.md]
  - The project: [docs/architecture.md, CONTRIBUTING.md, SECURITY.md, CHANGELOG.md]
