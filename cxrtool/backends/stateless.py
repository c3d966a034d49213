from typing import Any

import keras


def call_with(model: Any, variables: list[Any], values: list[Any], inputs: Any) -> Any:
    """The model's output if its variables had these values. The variables themselves are not read or changed."""
    with keras.StatelessScope(list(zip(variables, values)), initialize_variables=False):
        return model(inputs, training=False)
