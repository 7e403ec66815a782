"""The end-to-end suite's fixtures, as a plugin, so that they serve this folder too."""

from conftest import *  # noqa: F403
