"""`/v1/whatif`: profiles of rows that come with the request. The rows are personal data, and nothing keeps them."""
