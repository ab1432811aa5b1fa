using System;
using System.Collections.Generic;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Engine
{
    /// <summary>A part of a client that is handed the time. Times are seconds on a steady clock.</summary>
    internal interface IStateMachine
    {
        /// <summary>Whether it needs no more steps.</summary>
        bool Finished { get; }

        /// <summary>Does all that it can, and returns when it is next due. It may be called at any time.</summary>
        double Step(double now);
    }

    /// <summary>Gives a waiting call its result, or false if there is none yet. An exception fails the call.</summary>
    internal delegate bool Attempt<T>(out T result);

    /// <summary>
    /// A client's one lock, and the state machines behind it. Whichever thread changes something, the game's or a socket's, steps
    /// them all as it leaves. So a message is on its way when the call returns, and nothing depends on the game's polling.
    /// The game's code never runs under the lock.
    /// </summary>
    internal sealed class Loop
    {
        public const double Never = double.PositiveInfinity;

        private readonly object gate = new();
        private readonly List<IStateMachine> machines = new(), waiters = new();
        private readonly Func<double> clock;
        private readonly Action<double> setAlarm;
        private int depth;
        private bool changed;

        /// <summary>The alarm enters the loop at the earliest time that it has been given. It may be set from any thread.</summary>
        public Loop(Func<double> clock, Action<double> setAlarm) => (this.clock, this.setAlarm) = (clock, setAlarm);

        public double Now { get; private set; }

        public Random Random { get; } = new();

        /// <summary>Whether every machine has finished.</summary>
        public bool IsEmpty => machines.Count == 0;

        public Scope Enter()
        {
            var scope = Inspect();
            changed = true;
            return scope;
        }

        /// <summary>Takes the lock for something that gives the machines nothing to do, unless it calls <see cref="Changed"/>.</summary>
        public Scope Inspect()
        {
            Monitor.Enter(gate);
            if (depth++ == 0)
            {
                Now = clock();
            }
            return new Scope(this);
        }

        public void Add(IStateMachine machine) => machines.Add(machine);

        /// <summary>Says, during a step, that a machine which has had its turn may have more to do.</summary>
        public void Changed() => changed = true;

        /// <summary>Has the machines stepped soon. It takes no lock of the loop's, so a callback can never deadlock on it.</summary>
        public void Wake() => setAlarm(double.NegativeInfinity);

        /// <summary>Tries the attempt after every change, in the order of the calls. If the caller gives up first, the last action is run.</summary>
        public Task<T> WaitFor<T>(Attempt<T> attempt, CancellationToken cancel, Action? gaveUp = null)
        {
            var waiter = new Waiter<T>(this, attempt, gaveUp, cancel);
            waiters.Add(waiter);
            return waiter.Task;
        }

        public Task WaitUntil(Func<bool> done, CancellationToken cancel, Action? gaveUp = null) =>
            WaitFor((out bool result) => result = done(), cancel, gaveUp);

        private void Leave()
        {
            try
            {
                if (depth == 1 && changed)
                {
                    setAlarm(StepAll());
                }
            }
            finally
            {
                depth--;
                Monitor.Exit(gate);
            }
        }

        private double StepAll()
        {
            double next;
            do
            {
                changed = false;
                next = Math.Min(StepEach(machines), StepEach(waiters));
            }
            while (changed);
            return next;
        }

        private double StepEach(List<IStateMachine> list)
        {
            double next = Never;
            for (int i = 0; i < list.Count; i++)
            {
                next = Math.Min(next, list[i].Step(Now));
                if (list[i].Finished)
                {
                    list.RemoveAt(i--);
                    changed = true;
                }
            }
            return next;
        }

        public readonly struct Scope : IDisposable
        {
            private readonly Loop loop;

            public Scope(Loop loop) => this.loop = loop;

            public void Dispose() => loop.Leave();
        }

        private sealed class Waiter<T> : TaskCompletionSource<T>, IStateMachine
        {
            private readonly Attempt<T> attempt;
            private readonly Action? gaveUp;
            private readonly CancellationToken cancel;
            private readonly CancellationTokenRegistration registration;

            public Waiter(Loop loop, Attempt<T> attempt, Action? gaveUp, CancellationToken cancel)
                : base(TaskCreationOptions.RunContinuationsAsynchronously)
            {
                (this.attempt, this.gaveUp, this.cancel) = (attempt, gaveUp, cancel);
                registration = cancel.Register(loop.Wake);
            }

            public bool Finished => Task.IsCompleted;

            public double Step(double now)
            {
                try
                {
                    if (cancel.IsCancellationRequested)
                    {
                        gaveUp?.Invoke();
                        TrySetCanceled(cancel);
                    }
                    else if (attempt(out var result))
                    {
                        SetResult(result);
                    }
                }
                catch (CulvertException e)
                {
                    SetException(e.Copy());
                }
                if (Finished)
                {
                    registration.Dispose();
                }
                return Never;
            }
        }
    }
}
