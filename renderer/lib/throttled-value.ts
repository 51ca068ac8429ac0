import { useEffect, useEffectEvent, useState } from "react";

/** Returns the latest `value` as of the first render, and then of every `intervalMs`. */
export function useThrottledValue<Value>(value: Value, intervalMs: number): Value {
  const [throttledValue, setThrottledValue] = useState(value);
  const sampleValue = useEffectEvent(() => setThrottledValue(value));
  useEffect(() => {
    const timerId = setInterval(sampleValue, intervalMs);
    return () => clearInterval(timerId);
  }, [intervalMs]);
  return throttledValue;
}
