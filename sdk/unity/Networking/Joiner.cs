using System;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Networking
{
    /// <summary>Keeps the local player in one pipe: it asks the server for a ticket, joins, and starts again if the pipe is lost.</summary>
    internal sealed class Joiner : IDisposable
    {
        // A question can be lost with an object that changed hands on its way.
        private const double AnswerTimeout = 10;

        private readonly PipeSession session;
        private readonly PipeHandler route;
        private readonly bool obeysKicks;
        private readonly Retry retry;
        private readonly CancellationTokenSource leaving = new();
        private volatile Ticket? ticket;
        private volatile TaskCompletionSource<Ticket>? renewal;
        private Task<Pipe>? joining;
        private int request;

        /// <summary>One that obeys kicks stays out after one, or after the match's end, since asking again would undo the order.</summary>
        public Joiner(PlayerPipe via, PipeHandler route, bool obeysKicks)
        {
            (Via, session, this.route, this.obeysKicks, retry) = (via, via.Session, route, obeysKicks, new Retry(via.Session));
            session.Add(this);
        }

        /// <summary>The object that carries its questions.</summary>
        public PlayerPipe Via { get; }

        public Pipe? Pipe { get; private set; }

        public CulvertException? Error => retry.Error;

        private bool Stopped => obeysKicks && Error?.Reason is Reasons.Kicked or Reasons.MatchEnded or Reasons.Left;

        public bool Holds(Ticket other) => ticket is { } held && (held.Match, held.Pipe) == (other.Match, other.Pipe);

        /// <summary>The client calls this from another thread, when a pipe's grant can no longer be renewed.</summary>
        public Task<Ticket> RenewAsync() => (renewal = new TaskCompletionSource<Ticket>(TaskCreationOptions.RunContinuationsAsynchronously)).Task;

        public void Update()
        {
            if (joining is { IsCompleted: true } joined)
            {
                joining = null;
                try
                {
                    Pipe = joined.GetAwaiter().GetResult();
                    Pipe.Received += OnEvent;
                    retry.Succeed();
                }
                catch (Exception e)
                {
                    Fail(e);
                }
            }
            if (retry.IsDue && (renewal is { Task: { IsCompleted: false } } || (Pipe == null && joining == null && !Stopped)))
            {
                if (request != 0)
                {
                    retry.Fail(new CulvertException(Reasons.Timeout, $"the server has not answered for \"{Via.Name}\": check that its prefab has the same pipes, and its log"));
                }
                retry.Wait(AnswerTimeout);
                Via.ToServer(new Signal(Signal.Ask, request = session.NextRequest()));
            }
        }

        public void Take(Signal answer)
        {
            if (request == 0 || answer.Request != request)
            {
                return;
            }
            request = 0;
            retry.Wait(0);
            try
            {
                var next = ticket = answer.Type == Signal.Ticket ? Ticket.Parse(answer.Body) : throw answer.Error;
                if (renewal?.TrySetResult(next) == true)
                {
                    retry.Succeed();
                }
                else if (Pipe == null && joining == null)
                {
                    joining = session.Start(_ => session.Client.JoinAsync(next, leaving.Token));
                }
            }
            catch (CulvertException e)
            {
                renewal?.TrySetException(e);
                retry.Fail(e);
            }
        }

        public void Dispose()
        {
            session.Remove(this);
            leaving.Cancel();
            leaving.Dispose();
            session.Discard(joining);
            renewal?.TrySetCanceled();
            if (Pipe != null)
            {
                Pipe.Received -= OnEvent;
                Pipe.Dispose();
            }
        }

        private void Fail(Exception e)
        {
            (Pipe, request) = (null, 0);
            renewal?.TrySetCanceled();
            retry.Fail(e);
        }

        private void OnEvent(PipeEvent e)
        {
            if (e.Kind == EventKind.Closed)
            {
                Fail(e.Error!);
            }
            route(e);
        }
    }
}
