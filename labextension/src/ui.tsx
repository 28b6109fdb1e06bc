/** Small pieces that the panels share. */

import { showErrorMessage } from '@jupyterlab/apputils';
import { Button, ReactWidget } from '@jupyterlab/ui-components';
import { Poll } from '@lumino/polling';
import { ISignal } from '@lumino/signaling';
import React, { useEffect, useReducer, useState } from 'react';

import { messageOf } from './model';

export function useSignal(signal: ISignal<unknown, unknown>): void {
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  useEffect(() => {
    signal.connect(redraw);
    redraw();
    return () => void signal.disconnect(redraw);
  }, [signal]);
}

/** The latest answer of `load`, which must be memoized. It is asked again every `interval` milliseconds. */
export function useAnswer<T>(load: () => Promise<T>, interval = Poll.NEVER): { value?: T; error?: string } {
  const [answer, setAnswer] = useState<{ value?: T; error?: string }>({});
  useEffect(() => {
    const poll = new Poll({
      frequency: { interval, backoff: false },
      factory: async () => {
        const next = await load().then(
          value => ({ value }),
          error => ({ error: messageOf(error) })
        );
        if (!poll.isDisposed) {
          setAnswer(next);
        }
      }
    });
    return () => poll.dispose();
  }, [load, interval]);
  return answer;
}

/** A widget that draws, and so polls, only while it can be seen. */
export class WhileVisible extends ReactWidget {
  constructor(
    private readonly draw: () => React.ReactElement,
    className: string
  ) {
    super();
    this.addClass(className);
  }

  protected render(): React.ReactElement | null {
    return this.isVisible ? this.draw() : null;
  }

  protected onAfterShow(): void {
    this.update();
  }

  protected onAfterHide(): void {
    this.update();
  }
}

export async function reporting(title: string, work: Promise<unknown>): Promise<void> {
  try {
    await work;
  } catch (error) {
    await showErrorMessage(title, messageOf(error));
  }
}

/** Control characters and direction marks could make a command look like another. */
export function visible(text: string): string {
  return text.replace(
    /[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]/g,
    character => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
  );
}

export function asText(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}

export function money(cost: number | null | undefined): string {
  return typeof cost === 'number' ? `$${cost.toFixed(cost > 0 && cost < 1 ? 4 : 2)}` : '';
}

export function duration(seconds: number | undefined): string {
  return seconds === undefined ? '' : seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

const TONES: Record<string, string[]> = {
  good: ['ready', 'running', 'completed', 'done', 'ok', 'allow'],
  bad: ['unavailable', 'error', 'deny', 'failed', 'refused'],
  warn: ['untrusted', 'limit', 'unknown', 'interrupted', 'paused', 'stopped']
};

export function Badge(props: { children: string; tone?: string; title?: string }): React.ReactElement {
  const tone = props.tone ?? Object.keys(TONES).find(name => TONES[name].includes(props.children));
  return (
    <span className="jp-Maestro-badge" data-tone={tone} title={props.title}>
      {props.children}
    </span>
  );
}

export function Note(props: { children: React.ReactNode; error?: boolean }): React.ReactElement {
  return (
    <div className="jp-Maestro-note" role={props.error ? 'alert' : undefined}>
      {props.children}
    </div>
  );
}

export function Action(props: {
  children: string;
  kind?: 'accept' | 'reject' | 'warn';
  disabled?: boolean;
  onClick: () => unknown;
}): React.ReactElement {
  return (
    <Button
      className={`jp-Maestro-action jp-mod-styled jp-mod-${props.kind ?? 'reject'}`}
      type="button"
      disabled={props.disabled}
      onClick={() => void props.onClick()}
    >
      {props.children}
    </Button>
  );
}

export function Choice(props: {
  label: string;
  value: string;
  options: [value: string, text: string][];
  onChange: (value: string) => void;
}): React.ReactElement {
  return (
    <label className="jp-Maestro-choice">
      <span>{props.label}</span>
      <select aria-label={props.label} value={props.value} onChange={event => props.onChange(event.target.value)}>
        {props.options.map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}
