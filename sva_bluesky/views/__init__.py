"""Pictures of campaigns and studies."""
