"""Assigning a gang's pods to nodes, within their namespace's ResourceQuotas."""
