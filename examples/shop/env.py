from tool_env import RewardArgs, Task, tool


class Shop:
    """Each episode gets its own, with its own copy of the task."""

    def __init__(self, task: Task) -> None:
        self.orders = task.metadata["orders"]
        self.handed_over = False

    @tool
    def get_order(self, order_id: str) -> dict:
        """Look up an order."""
        if order_id not in self.orders:
            raise ValueError(f"there is no order {order_id}")
        return self.orders[order_id]

    @tool
    def cancel_order(self, order_id: str) -> dict:
        """Cancel an order."""
        self.get_order(order_id)["status"] = "cancelled"
        return self.get_order(order_id)

    @tool
    def change_address(self, order_id: str, address: str) -> dict:
        """Send an order to another address."""
        self.get_order(order_id)["address"] = address
        return self.get_order(order_id)

    @tool(final=True)
    def hand_over(self) -> str:
        """Pass the customer to a colleague. This ends the conversation."""
        self.handed_over = True
        return "A colleague has taken over."


def customer(args: RewardArgs, messages: list) -> str | None:
    """Says the task's lines in turn, and then leaves."""
    said = {message["content"] for message in messages if message["role"] == "user"}
    return next((line for line in args.metadata["lines"] if line not in said), None)
