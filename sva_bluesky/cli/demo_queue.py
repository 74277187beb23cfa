from ..demo.campaigns import tables_of  # noqa: F401
