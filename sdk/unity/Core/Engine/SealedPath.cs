using System;
using Culvert.Wire;

namespace Culvert.Engine
{
    /// <summary>A UDP socket under a sealed path. It never blocks, loses what it cannot send, and calls the path under the loop's lock.</summary>
    internal interface IDatagrams : IDisposable
    {
        bool IsOpen { get; }

        void Send(byte[] datagram, int size);
    }

    /// <summary>A client's sealed path. It carries one-packet unreliable messages while it is up, and has pings and a flight of its own.</summary>
    internal sealed class SealedPath : IDisposable
    {
        // Something is sent this often, which also tells the relay of a new address.
        private const double Heartbeat = 0.25, IdleHeartbeat = 2;

        // A ping is late by Grace after its round trip, and is then repeated. The path is down once several have been tried, and
        // the first is Timeout late. That leaves time to be back on the stream within a second.
        private const double Grace = 0.05, Retry = 0.1, Timeout = 0.4;
        private const int Tries = 3;

        // A path that is down is tried less and less often, up to these.
        private const double Probe = 1, IdleProbe = 10;

        private readonly Loop loop;
        private readonly Link link;
        private readonly SealedCipher sealer, opener;
        private readonly IDatagrams socket;
        private readonly FrameWriter frames = new(), replies = new();
        private readonly byte[] datagram = new byte[SealedCipher.MaxSize];
        private double sentAt;
        private ulong received;
        private int probes;

        public SealedPath(Loop loop, Link link, ReadOnlySpan<byte> keys, Func<SealedPath, IDatagrams> open)
        {
            (this.loop, this.link) = (loop, link);
            var reader = new FrameReader(keys);
            var id = reader.Raw(SealedCipher.PathIdSize);
            var secret = reader.Raw(SealedCipher.SecretSize);
            sealer = new SealedCipher(SealedCipher.ToRelay, id, secret);
            opener = new SealedCipher(SealedCipher.ToClient, id, secret);
            socket = open(this);
        }

        public Flight Flight { get; } = new();

        public bool IsUp { get; private set; }

        /// <summary>Whether it is up, with no answer late.</summary>
        public bool IsHealthy => IsUp && loop.Now < LateAt + Grace;

        private double LateAt => Flight.OldestPingAt + Flight.ExpectedTrip;

        public void Receive(Span<byte> bytes)
        {
            if (link.Cause != null)
            {
                return;
            }
            if (!opener.TryOpen(bytes, out var opened))
            {
                link.Outbox.Drops.Add(Drop.Malformed);
                return;
            }
            link.NoteHeard();
            try
            {
                for (ReadOnlySpan<byte> rest = opened; !rest.IsEmpty && link.Cause == null;)
                {
                    int before = rest.Length;
                    Handle(Frame.TryTake(ref rest, out var type, out var body) ? type : throw Misplaced(), body, before - rest.Length);
                }
                Send(replies);
            }
            catch (CulvertException e)
            {
                link.Close(e);
            }
        }

        public double Step(double now)
        {
            if (!socket.IsOpen)
            {
                IsUp = false;
                return Loop.Never;
            }
            if (IsUp && Flight.Unanswered >= Tries && now >= LateAt + Timeout)
            {
                (IsUp, probes) = (false, 0);
            }
            bool waits;
            do
            {
                waits = IsUp && link.Outbox.TakeSmall(now, Flight.Budget().Unreliable, Frame.MaxDatagram, frames);
                bool hasData = frames.Length > 0;
                if (hasData)
                {
                    Flight.Wrote(now, new Amounts { Unreliable = frames.Length });
                    link.NoteActivity();
                }
                // A ping that goes with data costs no packet. So it goes early, and is repeated more often, or four losses would pass for an outage.
                double spacing = IsHealthy ? Heartbeat * 7 / 8 : Retry / 3;
                if (now >= PingAt() || (hasData && now - Flight.LastPingAt >= spacing) || (waits && Flight.WantsPing(now, !hasData)))
                {
                    Ping(now, padded: !hasData);
                }
                Send(frames);
                waits &= hasData;
            }
            while (waits);
            return PingAt();
        }

        public void Dispose()
        {
            IsUp = false;
            socket.Dispose();
            sealer.Dispose();
            opener.Dispose();
        }

        private static CulvertException Misplaced() => CulvertException.Protocol("a datagram holds a frame that is cut short, or belongs in the stream");

        private void Handle(FrameType type, ReadOnlySpan<byte> body, int size)
        {
            var reader = new FrameReader(body);
            switch (type)
            {
                case FrameType.Data:
                    var data = DataFrame.Parse(body);
                    received += data.AllowedInDatagram ? (ulong)size : throw Misplaced();
                    link.ReceiveData(data);
                    break;
                case FrameType.Ping:
                    Reply(FrameType.Pong).Number(reader.Number()).Number((ulong)(loop.Now * 1e6)).Number(received).End();
                    break;
                case FrameType.Pong:
                    if (Flight.Answered(loop.Now, reader.Number(), reader.Number() / 1e6, reader.HasMore ? (long)reader.Number() : 0) && !IsUp)
                    {
                        Flight.Forget();
                        IsUp = true;
                    }
                    break;
                case FrameType.Challenge:
                    Reply(FrameType.Challenge).Raw(reader.Raw(8)).End();
                    break;
                case FrameType.Wake:
                    link.PingNow();
                    break;
                case var other when Frame.IsKnown(other):
                    throw Misplaced();
            }
        }

        private FrameWriter Reply(FrameType type) => WithRoom(replies).Begin(type);

        // Sends what the writer holds if a ping, a pong or a challenge might not fit behind it.
        private FrameWriter WithRoom(FrameWriter writer)
        {
            if (writer.Length > Frame.MaxDatagram - DataFrame.MaxOverhead)
            {
                Send(writer);
            }
            return writer;
        }

        private double PingAt()
        {
            bool active = link.WasActiveAround(sentAt);
            if (!IsUp)
            {
                return Flight.LastPingAt + Math.Min(Retry * Math.Pow(2, probes - 1), active ? Probe : IdleProbe);
            }
            if (Flight.Unanswered > 0)
            {
                return Math.Max(Flight.LastPingAt + Retry, LateAt + Grace);
            }
            return Flight.HasUnmarked ? Flight.LastPingAt + Heartbeat : sentAt + (active ? Heartbeat : IdleHeartbeat);
        }

        private void Ping(double now, bool padded)
        {
            WithRoom(frames).Begin(FrameType.Ping).Number(Flight.Ping(now, lossy: true)).Extend(padded ? Link.PingPadding : 0).Clear();
            frames.End();
            probes++;
            if (IsUp)
            {
                link.NoteAsked();
            }
        }

        private void Send(FrameWriter writer)
        {
            if (writer.Length > 0 && link.Cause == null)
            {
                socket.Send(datagram, sealer.Seal(writer.Span, datagram));
                sentAt = loop.Now;
            }
            writer.Clear();
        }
    }
}
