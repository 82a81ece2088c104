"""Sketches and trackers, which follow a stream of samples."""

from symme.online.old_pickles import provide_old_names

provide_old_names()
