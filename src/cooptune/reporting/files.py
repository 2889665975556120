"""The names of a report's files."""

REPORT, RESULTS, PLOT = "report.html", "results.csv", "cooperation.png"
COMPARISONS, FINDINGS = "comparisons.csv", "findings.json"
SCORECARD, METHODS = "scorecard.txt", "methods.txt"
CHECKS = "checks.csv"
