using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Client
{
    /// <summary>An event that waits for the game. Whoever takes it releases its data.</summary>
    internal struct Arrival
    {
        public EventKind Kind;
        public string From;
        public PooledBytes Data;
        public Delivery Delivery;
        public ulong Sequence, Missed, Order;
        public Peer? Sender;
        public PipeStream? Stream;
        public CulvertException? Error;

        /// <summary>What its data would cost in credit, so that empty ones fill a queue too.</summary>
        public readonly int Cost => Data.Length + Frame.PartOverhead;
    }

    /// <summary>A pipe's events, in order of arrival.</summary>
    internal sealed class Inbox
    {
        /// <summary>This is far above what credit lets in, so only joins and leaves that nobody reads can reach it.</summary>
        public const int MaxKept = 1 << 16;

        // Past the first, reliable senders are paused. The second holds a moment of several members' video.
        private const int KeptRoom = 1 << 20, DroppableRoom = 4 << 20;

        // Offers stay among the events when they are withdrawn.
        private const int MaxOffers = 256;

        // Unreliable messages have a queue apart, so that the oldest can be dropped from among the rest.
        private readonly Fifo<Arrival> kept = new(), droppable = new();
        private int keptBytes, droppableBytes, offers;
        private ulong arrivals;

        public int Count => kept.Count + droppable.Count;

        /// <summary>Whether reliable senders should be paused.</summary>
        public bool IsFull => keptBytes >= KeptRoom;

        public bool Overflows => kept.Count > MaxKept;

        public bool TakesOffers => offers < MaxOffers;

        /// <summary>The cost of all the events taken so far that could not have been dropped.</summary>
        public long Taken { get; private set; }

        /// <summary>Adds an event, and returns how many unreliable messages it displaced.</summary>
        public int Push(Arrival arrival)
        {
            arrival.Order = ++arrivals;
            if (arrival.Delivery == Delivery.Reliable)
            {
                kept.Push(arrival);
                keptBytes += arrival.Cost;
                offers += arrival.Kind == EventKind.Stream ? 1 : 0;
                return 0;
            }
            droppable.Push(arrival);
            int dropped = 0;
            for (droppableBytes += arrival.Cost; droppableBytes > DroppableRoom; dropped++)
            {
                PopDroppable().Data.Release();
            }
            return dropped;
        }

        public Arrival Pop()
        {
            if (kept.Count > 0 && (droppable.Count == 0 || kept[0].Order < droppable[0].Order))
            {
                (keptBytes, Taken) = (keptBytes - kept[0].Cost, Taken + kept[0].Cost);
                offers -= kept[0].Kind == EventKind.Stream ? 1 : 0;
                return kept.Pop();
            }
            // What was missed is counted now, so that this queue's own drops show too.
            var message = PopDroppable();
            ref ulong newest = ref message.Sender!.Taken[(int)message.Delivery];
            if (message.Sequence > newest)
            {
                (message.Missed, newest) = (newest == 0 ? 0 : message.Sequence - newest - 1, message.Sequence);
            }
            return message;
        }

        private Arrival PopDroppable()
        {
            droppableBytes -= droppable[0].Cost;
            return droppable.Pop();
        }
    }
}
