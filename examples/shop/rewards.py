from tool_env import RewardArgs, Score, reward


@reward
def outcome(args: RewardArgs, messages: list) -> Score:
    """1 if the orders have had the wanted changes and no others."""
    shop, task = args.state, args.metadata
    for order_id, before in task["orders"].items():
        wanted = before | task["changes"].get(order_id, {})
        if shop.orders[order_id] != wanted:
            return Score(0, f"order {order_id} is {shop.orders[order_id]}, expected {wanted}")
    if shop.handed_over != task["hand_over"]:
        return Score(0, "the customer was handed over" if shop.handed_over else "no hand-over")
    return Score(1, "the orders are as they should be")
