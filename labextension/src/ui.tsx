/** Small pieces that the panels share. */

import { showErrorMessage } from '@jupyterlab/apputils';
import { Button, MenuSvg, ReactWidget } from '@jupyterlab/ui-components';
import { CommandRegistry } from '@lumino/commands';
import { Poll } from '@lumino/polling';
import { ISignal } from '@lumino/signaling';
import React, { useEffect, useReducer, useState } from 'react';

import { messageOf } from './basics';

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

  protected onAfterAttach(): void {
    this.update();
  }

  protected onAfterShow(): void {
    this.update();
  }

  protected onAfterHide(): void {
    this.update();
  }
}

/** A menu of our own in place of JupyterLab's. An empty name is a separator. */
export function onContextMenu(
  node: HTMLElement,
  commands: CommandRegistry,
  items: (target: HTMLElement) => string[]
): void {
  node.addEventListener('contextmenu', event => {
    if (!event.shiftKey) {
      event.preventDefault();
      event.stopPropagation();
      const menu = new MenuSvg({ commands });
      menu.addClass('jp-ThemedContainer');
      items(event.target as HTMLElement).forEach(command =>
        menu.addItem(command ? { command } : { type: 'separator' })
      );
      menu.open(event.clientX, event.clientY);
    }
  });
}

export async function reporting(title: string, work: Promise<unknown>): Promise<void> {
  try {
    await work;
  } catch (error) {
    await showErrorMessage(title, messageOf(error));
  }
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
