"""Every release. What each of them stored must open under the present code."""

RELEASES = {
    "0.1.0": "2fffd4f3261350c0fed29d5f05a2cb05b0d3ca38",
}
