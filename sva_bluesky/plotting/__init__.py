"""One chart model, and its matplotlib and Plotly back ends."""
