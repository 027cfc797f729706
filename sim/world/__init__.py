"""What happens whatever the policy does: devices, arrivals and load, owners and churn."""
