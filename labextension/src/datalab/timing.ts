import { useEffect, useState } from 'react';

const TYPING_PAUSE = 250;

/** The value once it has stopped changing, so that typing does not ask the kernel at each key. */
export function useSettled<T>(value: T): T {
  const [settled, setSettled] = useState(value);
  const key = JSON.stringify(value);
  useEffect(() => {
    const timer = setTimeout(
      () => setSettled(old => (JSON.stringify(old) === key ? old : (JSON.parse(key) as T))),
      TYPING_PAUSE
    );
    return () => clearTimeout(timer);
  }, [key]);
  return settled;
}

/** Calls `action` a second after each new `answer`, so that a busy kernel is not sent a pile of requests. */
export function useFollowing(active: boolean, answer: unknown, action: () => void): void {
  useEffect(() => {
    const timer = active ? setTimeout(action, 1000) : undefined;
    return () => clearTimeout(timer);
  }, [active, answer, action]);
}
