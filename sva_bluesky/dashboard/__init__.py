"""The dashboard's server, guard and client, the webhook, the live view and the report."""
