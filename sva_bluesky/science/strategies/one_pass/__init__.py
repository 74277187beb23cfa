"""The default strategy on a slow axis: one pass, which settles each transition on the way."""
