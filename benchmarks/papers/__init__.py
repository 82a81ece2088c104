"""The papers' experiments. Each module's `run(folder)` saves its figures and yields Markdown."""
