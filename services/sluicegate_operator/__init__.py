"""The operator: GuardPolicy resources to the plan that the services follow."""
