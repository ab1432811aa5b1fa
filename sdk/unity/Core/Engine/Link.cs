using System;
using Culvert.Wire;

namespace Culvert.Engine
{
    /// <summary>An ordered byte stream under a link. It is called under the loop's lock, never blocks, and calls the link under that lock.</summary>
    internal interface ITransport : IDisposable
    {
        string Name { get; }

        /// <summary>Whether it has connected.</summary>
        bool IsOpen { get; }

        /// <summary>Whether it is done with the last write's bytes, and takes another.</summary>
        bool CanWrite { get; }

        void Write(ReadOnlyMemory<byte> bytes);
    }

    /// <summary>What a link delivers to. A <see cref="CulvertException"/> from a handler closes the link.</summary>
    internal interface IEndpoint
    {
        /// <summary>Takes every frame but Ping, Pong, Close and Data.</summary>
        void Handle(FrameType type, ReadOnlySpan<byte> body);

        void HandleData(in DataFrame data);

        /// <summary>Is told once, as soon as the link starts to close.</summary>
        void Closing(CulvertException cause);
    }

    /// <summary>One end of a connection. It sends an outbox at the rate that the path allows, notices a dead peer, and closes with a reason.</summary>
    internal sealed class Link : IStateMachine
    {
        /// <summary>How long the peer may leave a ping unanswered. It outlasts a game's scene load.</summary>
        public const double Timeout = 30;

        /// <summary>Padding makes a ping large enough for a relay to answer it with a challenge.</summary>
        public const int PingPadding = 32;

        // How long the peer gets to read our Close and hang up, since closing a socket can discard what it has not sent.
        private const double Linger = 0.5;

        // Heartbeats slow down when nothing has flowed for longer than the pauses of a conversation, or a sealed path has them.
        private const double IdleAfter = 5, Heartbeat = 0.5, IdleHeartbeat = 3, SleepingHeartbeat = 15;

        // How much longer a stream may be silent beside a working sealed path.
        private const double StreamSilence = 1;

        // A peer that leaves more control frames unread is not reading.
        private const int MaxControl = 1 << 20;

        private readonly Loop loop;
        private readonly IEndpoint endpoint;
        private readonly FrameWriter batch = new();
        private PooledBytes unfinished;
        private double heardAt, streamHeardAt, activeAt, beatAt, askedAt = Loop.Never, doneAt = Loop.Never;
        private bool heard, beatIsDue;
        private byte[]? lastBytes;
        private (ulong Id, double ReadAt) pong;

        public Link(Loop loop, IEndpoint endpoint, bool serving, Func<Link, ITransport> connect)
        {
            (this.loop, this.endpoint, Outbox) = (loop, endpoint, new Outbox(serving));
            heardAt = streamHeardAt = activeAt = beatAt = loop.Now;
            Transport = connect(this);
            loop.Add(this);
        }

        public Outbox Outbox { get; }

        public ITransport Transport { get; }

        public Flight Flight { get; } = new();

        public SealedPath? Path { get; set; }

        /// <summary>Why the link is closing, if it is.</summary>
        public CulvertException? Cause { get; private set; }

        public bool Finished { get; private set; }

        /// <summary>The flight whose pings are the fresher.</summary>
        public Flight Measured => Path is { IsUp: true } path ? path.Flight : Flight;

        /// <summary>When the peer was first asked something that it has not answered by any way. A dial counts.</summary>
        public double SilentSince => !Transport.IsOpen
            ? heardAt
            : Math.Min(askedAt, Math.Max(Flight.OldestPingAt, streamHeardAt) + StreamSilence);

        public bool WasActiveAround(double at) => at - activeAt <= IdleAfter;

        public void NoteActivity() => activeAt = loop.Now;

        public void NoteHeard() => (heardAt, askedAt) = (loop.Now, Loop.Never);

        public void NoteAsked() => askedAt = Math.Min(askedAt, loop.Now);

        public void PingNow() => beatIsDue = true;

        /// <summary>Takes bytes from the stream, which may end in the middle of a frame.</summary>
        public void Receive(ReadOnlySpan<byte> bytes)
        {
            if (Cause != null)
            {
                return;
            }
            if (unfinished.Length > 0)
            {
                unfinished.Append(bytes);
                bytes = unfinished.Span;
            }
            try
            {
                while (Cause == null && Frame.TryTake(ref bytes, out var type, out var body))
                {
                    beatIsDue |= !heard; // to learn the round trip before there is data to pace
                    (heard, streamHeardAt) = (true, loop.Now);
                    NoteHeard();
                    Handle(type, body);
                }
            }
            catch (CulvertException e)
            {
                Close(e);
            }
            var rest = PooledBytes.Copy(bytes);
            unfinished.Release();
            unfinished = rest;
        }

        public void ReceiveData(in DataFrame data)
        {
            NoteActivity();
            endpoint.HandleData(data);
        }

        /// <summary>Starts to close, and tells the peer why. The first cause stands.</summary>
        public void Close(CulvertException cause)
        {
            if (Cause != null)
            {
                return;
            }
            (Cause, doneAt) = (cause, loop.Now);
            if (!cause.Remote && Transport.IsOpen)
            {
                Outbox.Control.Begin(FrameType.Close).Cause(cause).End();
                (lastBytes, doneAt) = (Outbox.Control.Span.ToArray(), loop.Now + Linger);
            }
            Path?.Dispose();
            endpoint.Closing(cause);
            loop.Changed();
        }

        /// <summary>Says that the transport has ended, or never connected.</summary>
        public void Fail(CulvertException cause)
        {
            Close(cause);
            doneAt = loop.Now;
        }

        public double Step(double now)
        {
            if (Cause == null && Transport.IsOpen)
            {
                double pathAt = Path?.Step(now) ?? Loop.Never;
                CheckPeer(now);
                while (Cause == null && Transport.CanWrite && Transmit(now))
                {
                    loop.Changed();
                }
                double writeAt = Transport.CanWrite ? Math.Min(Outbox.AckAt, Outbox.Sharers.WaitEndsAt) : Loop.Never;
                if (Cause == null)
                {
                    return Math.Min(Math.Min(NextBeat(), GiveUpAt()), Math.Min(pathAt, writeAt));
                }
            }
            if (now >= doneAt)
            {
                Finished = true;
                unfinished.Release();
                Transport.Dispose();
            }
            else if (lastBytes != null && Transport.CanWrite)
            {
                Transport.Write(lastBytes);
                lastBytes = null;
            }
            return doneAt;
        }

        private void Handle(FrameType type, ReadOnlySpan<byte> body)
        {
            var reader = new FrameReader(body);
            switch (type)
            {
                case FrameType.Ping:
                    pong = (reader.Number(), loop.Now);
                    break;
                case FrameType.Pong:
                    if (!Flight.Answered(loop.Now, reader.Number(), reader.Number() / 1e6))
                    {
                        throw CulvertException.Protocol("a Pong answers no Ping that is waiting");
                    }
                    break;
                case FrameType.Close:
                    Close(reader.Cause());
                    break;
                case FrameType.Data:
                    ReceiveData(DataFrame.Parse(body));
                    break;
                default:
                    NoteActivity();
                    endpoint.Handle(type, body);
                    break;
            }
        }

        private double GiveUpAt() => Math.Min(heardAt, Flight.OldestPingAt) + Timeout;

        // Any ping counts as a heartbeat. Reliable data is followed by one even in a stream that sleeps, which shows a dead one.
        private double NextBeat()
        {
            double last = Math.Max(beatAt, Flight.LastPingAt);
            return last + (Flight.HasUnmarkedReliable ? Heartbeat
                : Path is { IsHealthy: true } ? SleepingHeartbeat
                : WasActiveAround(last) ? Heartbeat : IdleHeartbeat);
        }

        private void CheckPeer(double now)
        {
            if (now >= GiveUpAt())
            {
                Close(CulvertException.Passing(Reasons.Timeout, $"no answer for {Timeout} s: check the network"));
            }
            else if (Outbox.Control.Length > MaxControl)
            {
                Close(CulvertException.Passing(Reasons.SlowReceiver, "too many control frames were left unread"));
            }
            else if (now >= NextBeat())
            {
                (beatAt, beatIsDue) = (now, heard); // nothing may precede the answer to the peer's first frame
                NoteAsked();
            }
        }

        private bool Transmit(double now)
        {
            batch.Clear();
            Outbox.TakeControl(now, batch);
            bool waits = Outbox.TakeData(now, Flight.Budget(), Path is not { IsUp: true }, batch, out var taken);
            Flight.Wrote(now, taken);
            if (batch.Length > 0)
            {
                NoteActivity();
            }
            if (pong.Id != 0)
            {
                batch.Begin(FrameType.Pong).Number(pong.Id).Number((ulong)(pong.ReadAt * 1e6)).End();
                pong = default;
            }
            // A heartbeat that is half due goes with reliable data, which shows a dead relay sooner.
            bool wanted = beatIsDue || Flight.WantsPing(now, waits && taken.Total == 0) || (taken.Reliable > 0 && now - Flight.LastPingAt >= Heartbeat / 2);
            if (wanted && Flight.Ping(now, lossy: false) is > 0 and var id)
            {
                batch.Begin(FrameType.Ping).Number(id).End();
                NoteAsked();
            }
            beatIsDue = false;
            if (batch.Length > 0)
            {
                Transport.Write(batch.Memory);
            }
            return batch.Length > 0;
        }
    }
}
