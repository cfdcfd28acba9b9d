package engine

import "context"

// RelayOutputs runs produce for an iterator, and passes what it emits to yield. Once the consumer
// stops, produce's context ends and further values are dropped. It reports whether the consumer is
// still iterating.
func RelayOutputs[T any](ctx context.Context, yield func(T) bool, produce func(ctx context.Context, emit func(T))) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	consuming := true
	produce(ctx, func(value T) {
		if consuming = consuming && yield(value); !consuming {
			cancel()
		}
	})
	return consuming
}
