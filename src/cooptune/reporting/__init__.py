"""From findings to what people read: the scorecard, the page, figures and tables."""
